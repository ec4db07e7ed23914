# Copy to .github/workflows/unthread.yml. Set the repository variable UNTHREAD_GIT
# to the address of Unthread's source.
name: unthread
on: [push, pull_request]

jobs:
  search:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1]
    steps:
      - uses: actions/checkout@v4
      - name: Install Unthread
        run: cargo install --locked --git "$UNTHREAD_GIT" unthread-fuzz
        env:
          UNTHREAD_GIT: ${{ vars.UNTHREAD_GIT }}
      - name: Build
        run: cmake -B build -DCMAKE_BUILD_TYPE=Debug && cmake --build build
      - name: Search
        run: unthread test --shard "$SHARD/2" --junit unthread.xml
        env:
          SHARD: ${{ matrix.shard }}
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: unthread-${{ matrix.shard }}
          path: |
            unthread-out/
            unthread.xml
