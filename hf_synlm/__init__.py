"""What language models find easy to learn, on artificial languages whose true grammar is known.

Importing this package registers its datasets, its metric and its models with the Hugging Face
libraries, each as soon as that library is imported. `__init__.pyi` lists the whole public API,
whose names load on first use.
"""

import lazy_loader

from hf_synlm import registration

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

registration.register_on_import()
