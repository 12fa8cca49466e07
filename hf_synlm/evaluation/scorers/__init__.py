"""One interface over everything that gives words a surprisal. Each kind imports only the libraries that it needs."""
