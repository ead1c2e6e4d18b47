# Builds and tests the wheels of a tag, and keeps them with the run. It publishes nothing.
name: wheel
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  wheel:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      options: --privileged # the check mounts /proc in a root of its own
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git bzip2
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: scripts/wheel dist
      - name: Build from source, for the bits to compare with
        run: scripts/install-deps build && scripts/build
      - run: scripts/check-wheel --quick dist/fp64sim-*-cp311-*.whl
      - name: Run the other wheels on their own Pythons
        run: |
          for version in 3.10 3.12 3.13; do
            micromamba create --yes --quiet --prefix "/tmp/$version" --channel conda-forge "python=$version" pip
            if [ "$version" = 3.10 ]; then tag=cp310; else tag=abi3; fi
            "/tmp/$version/bin/pip" install --quiet dist/fp64sim-*-"$tag"-*.whl
            "/tmp/$version/bin/fp64sim" doctor
            "/tmp/$version/bin/python" -c "import fp64sim; assert fp64sim.conv3d([[[2.0]]], [[[3.0]]]) == 6"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl
