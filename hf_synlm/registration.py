def register_on_import():
    pass
