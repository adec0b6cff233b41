"""The covariances of features and of rows."""
