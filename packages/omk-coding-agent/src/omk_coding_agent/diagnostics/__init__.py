"""The checks behind `omk doctor` and `omk provider doctor`."""
