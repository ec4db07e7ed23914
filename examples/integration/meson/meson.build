project('counter', 'c')

unthread = find_program('unthread')
counter = executable('counter', '../../counter.c', dependencies: dependency('threads'))
test('counter', unthread, args: ['fuzz', '-n', '10000', '--', counter])
