"""The package's version, which the build takes from here."""

VERSION = "0.4.0"
