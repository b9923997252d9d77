"""The GitHub Action: a pull request's checkout, GitHub's API, and the one comment."""
