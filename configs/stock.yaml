# Stock architectures as rows. config_name is a file, a folder or a Hub model; other keys change its fields.
models: [gpt2, llama]
architectures:
  gpt2: {config_name: gpt2.json}
  llama: {config_name: llama.json}
