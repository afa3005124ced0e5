# The C headers of Debian 13, which has glibc 2.41, and of Debian's unstable, in a folder for each.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | head -n 1)
for suite in trixie unstable; do
    # An apt with a root of its own, which leaves this machine's lists alone.
    root=$PWD/apt
    mkdir -p "$root"/{etc/apt/preferences.d,var/lib/dpkg,var/lib/apt/lists,var/cache/apt}
    touch "$root/var/lib/dpkg/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$root/etc/apt/sources.list"
    options=(-qq -o "Dir=$root" -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none)
    apt-get "${options[@]}" update
    (cd "$root" && apt-get "${options[@]}" download libc6-dev)
    dpkg-deb --extract "$root"/libc6-dev_*.deb "$suite"
    rm -r "$root"
done
