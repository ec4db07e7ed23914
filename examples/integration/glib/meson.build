project('cache', 'c')

cache_test = executable('cache_test', 'cache_test.c', dependencies: dependency('glib-2.0'))
test('cache', cache_test, protocol: 'tap')
