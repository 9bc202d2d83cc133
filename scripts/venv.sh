# Sourced by the other scripts, from the root of the checkout.

# use_venv FOLDER PIP_ARGUMENTS...: make the venv if it is missing, install into it, and activate it.
use_venv() {
    local folder=$1
    shift
    [ -x "$folder/bin/python" ] || "${PYTHON:-python3}" -m venv "$folder"
    source "$folder/bin/activate"
    # pip takes most of a minute to find that it has nothing to do.
    local wanted
    wanted=$(echo "$@" | cat - pyproject.toml jupyter_torchdevice/labextension/package.json | cksum)
    if [ "$wanted" != "$(cat "$folder/installed" 2>/dev/null)" ]; then
        python -m pip install --quiet "$@"
        echo "$wanted" >"$folder/installed"
    fi
}

# Compile the host device before the workers race to, and the package so that each of the many kernels need not.
compile_for_tests() {
    python -c 'from tests.support.machine import setup_code; exec(setup_code())'
    python -m compileall -q jupyter_torchdevice tests/support
}

# The host device is compiled against PyTorch's internals, and is known to build with these.
TORCH=(torch==2.14.1 torchvision==0.29.1)
