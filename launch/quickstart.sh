#!/usr/bin/env bash
# Makes the environment, trains on the digits 0 to 4, and adapts to 5 to 9. The results go to runs/quickstart.
exec "$(dirname "$0")/host.sh" --config=quickstart "$@"
