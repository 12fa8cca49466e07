# The memory paper's grid, which is also the default of synlm memory. Add neural to the models to go beyond counts.
grammars: ["000", "001", "010", "011", "100", "101", "110", "111"]
windows: [2, 3, 4, 5, 6, 7, 8]
mem: [2, 3, 4, 5, 6, 7, 8, T]
models: [count]
