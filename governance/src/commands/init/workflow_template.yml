name: {name}
on: [pull_request, push]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      # Set these two variables in the repository's settings, so that a change cannot choose the plumb that judges it.
      - run: cargo install --locked --git "$URL" --rev "$REV" plumbline-governance
        env:
          URL: ${{ vars.PLUMBLINE_URL }}
          REV: ${{ vars.PLUMBLINE_REV }}
      # Install what the policy's steps need here.
      - run: plumb gate --format github ${BASE:+--base "origin/$BASE"}
        working-directory: {folder}
        env:
          BASE: ${{ github.base_ref }}
          PLUMB_FIRST_PRINCIPAL: ${{ vars.PLUMB_FIRST_PRINCIPAL }}
