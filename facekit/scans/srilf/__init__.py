"""SRILF and LSCU, the methods of the 3D paper."""
