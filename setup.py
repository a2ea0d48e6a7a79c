from pathlib import Path
from runpy import run_path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="q2-bgcorrect",
    version=run_path(str(HERE / "q2_bgcorrect" / "__init__.py"))["__version__"],
    description="QIIME 2 plugin that finds and removes batch effects in microbiome data",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="BSD-3-Clause",
    python_requires=">=3.10",
    packages=find_packages(include=["q2_bgcorrect*"]),
    package_data={"q2_bgcorrect": ["citations.bib", "reports/assets/*"]},
    # Floors that every supported QIIME 2 release meets, so that pip upgrades nothing.
    # qiime2 and q2-types come with the distribution and are not on PyPI.
    install_requires=[
        "h5py>=3.0",
        "jinja2>=3.0",
        "numpy>=1.23",
        "pandas>=1.5",
        "plotly>=5.4",
        "psutil>=5.8",
        "scikit-learn>=1.2",
        "scipy>=1.10",
        "threadpoolctl>=3.0",
    ],
    extras_require={"test": ["pytest>=7", "pytest-xdist", "hypothesis", "playwright"]},
    entry_points={"qiime2.plugins": ["q2-bgcorrect=q2_bgcorrect.plugin_setup:plugin"]},
    zip_safe=False,
)
