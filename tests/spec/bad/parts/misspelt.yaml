tensor:
  x: {shape: [1]}
