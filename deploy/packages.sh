# shellcheck shell=bash disable=SC2034
# Sourced by the scripts that set up a Debian or Ubuntu machine.

client_packages=(build-essential gfortran python3 autoconf automake libtool pkg-config autoconf-archive libzmq3-dev
    libprotobuf-c-dev protobuf-c-compiler libarchive-dev zlib1g-dev libjansson-dev libmatio-dev)
server_packages=(openmpi-bin libopenmpi-dev libptscotch-dev libscotch-dev libmicrohttpd-dev libopenblas-dev
    liblapacke-dev libmumps-ptscotch-dev libcmocka-dev)
test_packages=(python3-pytest python3-numpy python3-scipy python3-psutil python3-zmq python3-protobuf
    python3-matplotlib python3-h5py protobuf-compiler iproute2 procps)
flow_packages=(libopm-simulators-bin libopm-simulators-dev libdune-istl-dev)

# Runs a command of apt-get on fresh lists, as root or through sudo.
apt_get() {
    local as_root=()
    if ((EUID != 0)); then
        command -v sudo >/dev/null || { echo "That takes root or sudo." >&2 && return 1; }
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends "$@" >/dev/null
}

# Installs those of the named packages that are missing.
install_missing() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu. Going on as if the likes of these were installed: $*" >&2
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    apt_get install "${missing[@]}"
}
