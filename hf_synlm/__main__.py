"""`python -m hf_synlm` is `synlm`."""

from hf_synlm.cli.main import main

if __name__ == "__main__":
    main()
