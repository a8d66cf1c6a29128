"""Multi-atlas label fusion on surface patches, which is the default method on scans."""
