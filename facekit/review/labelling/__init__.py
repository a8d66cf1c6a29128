"""`facekit label`: the review page on a set that learns from what is confirmed."""
