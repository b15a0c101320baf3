"""Multiple linear regression on transformed dimensions, after Höb (2017). See docs/methods/mlr.md."""
