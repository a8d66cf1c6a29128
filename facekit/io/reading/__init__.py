"""From the files of any format to one set: text, names, media and frames."""
