# BERT-base, one sequence of 128 tokens: 12 layers, 768 wide, 12 heads of 64, 3072 in the MLP.
- {name: query-key-value, n: 128, k: 768, m: 768, count: 36}
- {name: scores, n: 128, k: 64, m: 128, layout: NT, batch: 12, count: 12}
- {name: context, n: 128, k: 128, m: 64, batch: 12, count: 12}
- {name: projection, n: 128, k: 768, m: 768, count: 12}
- {name: mlp-up, n: 128, k: 768, m: 3072, count: 12}
- {name: mlp-down, n: 128, k: 3072, m: 768, count: 12}
