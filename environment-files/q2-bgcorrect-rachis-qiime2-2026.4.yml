# Not yet tried. From the top of the checkout: conda env create -n q2-bgcorrect -f THIS-FILE
channels:
  - https://packages.qiime2.org/qiime2/2026.4/qiime2/released
  - conda-forge
  - bioconda
dependencies:
  - rachis-qiime2
  - pip
  - pip:
      - ..  # The checkout; conda runs pip from this file's folder.
