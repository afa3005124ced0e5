# The torchvision that goes with torch 2.15.0, in a folder of its own.
python3 -m venv pip
pip/bin/pip install --no-deps --no-compile --target site torchvision==0.29.2
