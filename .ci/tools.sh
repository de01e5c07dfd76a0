# Sourced by the gate's Python steps. Sets `tools` and `mlflow` to folders of packages, which it fetches once into the
# cache that holds libtorch, and `target` to cargo's folder.

# The cache's folder for these lists of packages.
folder_for() {
    echo "${XDG_CACHE_HOME:-$HOME/.cache}/plumbline/python-$({ python3 -V; cat "$@"; } | cksum | cut -d' ' -f1)"
}

fetch_into() {
    PIP_REQUIRE_VIRTUALENV=false python3 -m pip install --quiet --disable-pip-version-check --target "$@"
}

tools=$(folder_for tests/interop/requirements.txt tests/interop/label_readers.txt)
if [ ! -d "$tools" ]; then
    rm -rf "$tools.partial"
    fetch_into "$tools.partial" -r tests/interop/requirements.txt
    fetch_into "$tools.partial" --no-deps --no-compile -r tests/interop/label_readers.txt
    mv "$tools.partial" "$tools"
fi

mlflow=$(folder_for tests/python/requirements.txt)
if [ ! -d "$mlflow" ]; then
    rm -rf "$mlflow.partial"
    fetch_into "$mlflow.partial" --no-compile -r tests/python/requirements.txt
    mv "$mlflow.partial" "$mlflow"
fi

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
if [ -z "${PLUMB_TRAIN:-}" ]; then
    # The tests' copy of the program, which that step has built already.
    cargo test --quiet --workspace --locked --no-run
    export PLUMB_TRAIN="$target/debug/e2e-plumb-train"
fi
