"""A package, so that Playwright's event loop stops before the tests after these start."""
