name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", jax: newest }
          - { python: "3.13", jax: 0.7.2 } # Colab's
          - { python: "3.13", jax: newest }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: launch/test.sh
        env:
          LAMR_JAX: ${{ matrix.jax }}
