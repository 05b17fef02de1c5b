"""String devices: rigs, kinematics, tensions, safety, effects and the mock. This package is private."""
