# repo2docker adds this to its own environment, which has JupyterLab, and then runs postBuild.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - nodejs>=20.19  # builds the views
  - pip
