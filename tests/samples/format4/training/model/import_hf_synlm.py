# This model's classes are in the package hf_synlm. After `import hf_synlm` this file is not needed.
import hf_synlm
from transformers import CONFIG_MAPPING

Config = CONFIG_MAPPING['synlm_recurrent']
