"""Dense correspondence: map a template smoothly onto scans, and carry its vertices and semilandmarks along."""
