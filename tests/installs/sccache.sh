# A compiler cache, and a server for it to share results through.
micromamba create -y -q -p "$PWD/tools" -c conda-forge sccache=0.11.0 redis-server
