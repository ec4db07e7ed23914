project('counter', 'c')

unthread = find_program('unthread')
counter = executable('counter', '../../counter.c', dependencies: dependency('threads'))
# Tests run in the build directory. With full paths the replay command works from any other.
out = meson.current_build_dir() / 'unthread-out'
test('counter', unthread, args: ['fuzz', '-n', '10000', '--out', out, '--', counter.full_path()], depends: counter)
