"""Motor boards on a serial port: wire protocols, the link and board emulators, in counts rather than SI units.

Every submodule is private and may change in any release. The formats on the wire are public.
"""

__all__: list[str] = []
