#!/bin/sh
# From a checkpoint to a simulated flight and to firmware. It stops at the first check that fails.
#
#     sh checkpoint_to_firmware.sh hover.zip
#     sh checkpoint_to_firmware.sh model.zip --contract my_contract.toml --vecnormalize statistics.pkl
set -eux

flightrt export "$@" -o policy.onnx                                    # one file, with the contract inside
flightrt inspect policy.onnx                                           # does it push the right way, and hover?
flightrt run --policy policy.onnx --wind composite --lockstep          # leave out --lockstep for real time
flightrt quantize policy.onnx -o policy-int8.onnx                      # written only if it flies as well
flightrt compile policy-int8.onnx --target crazyflie -o firmware       # C99, and whether it fits the board
flightrt hil --policy policy-int8.onnx --target crazyflie --duration 2 # that C flies, on an emulated board
