project('counter', 'c')

test('counter', executable('counter', '../../counter.c', dependencies: dependency('threads')))
