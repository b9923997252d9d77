from setuptools import find_packages, setup

# `find:` in setup.cfg would leave out the grammars, which live outside the package's folder.
setup(packages=[*find_packages(include=["analyzer", "analyzer.*"]), "analyzer.grammars"])
