"""Figures printed in Kashyap et al. 2021, "Domain Divergences: A Survey and Empirical Analysis"."""

# Table 2: correlation with the drop, for POS, sentiment and NER.
CORRELATIONS = {
    "js": (0.407, 0.709, 0.484),
    "kl": (0.394, 0.715, 0.384),
    "renyi": (0.392, 0.716, 0.382),
    "tvo": (-0.437, -0.568, -0.457),
    "pad-vectors": (0.477, 0.538, 0.426),
    "mmd-rq": (0.248, 0.614, 0.495),
    "wasserstein": (0.378, 0.448, 0.463),
    "mmd-laplacian": (0.389, 0.623, 0.273),
    "mmd-energy": (0.244, 0.521, 0.447),
    "mmd-gaussian": (0.402, 0.543, 0.221),
    "coral": (0.349, 0.267, 0.484),
    "cosine": (0.018, -0.012, 0.223),
}

# Tables 4 and 8: DistilBERT trained on the row's domain and tested on each. The weblog row is misprinted there.
SCORES = {
    "pos": {
        "ewt_answers": [95.38, 93.96, 94.02, 95.83, 95.64, 93.58, 93.86, 92.06],
        "ewt_email": [94.11, 96.62, 94.40, 95.42, 95.37, 93.08, 93.98, 93.47],
        "ewt_newsgroup": [94.71, 95.07, 95.92, 95.31, 96.80, 93.82, 93.83, 92.74],
        "ewt_reviews": [94.99, 94.51, 94.56, 96.97, 95.55, 93.07, 94.27, 92.62],
        "ewt_weblog": [float("nan")] * 8,
        "gum": [91.63, 92.59, 91.75, 93.55, 93.56, 95.73, 93.54, 93.12],
        "lines": [89.79, 89.77, 88.76, 92.39, 90.77, 91.75, 97.38, 92.68],
        "partut": [89.27, 89.54, 89.56, 91.28, 92.27, 90.65, 92.97, 96.65],
    },
    "sentiment": {
        "apparel": [91, 91, 85, 87, 77],
        "baby": [89, 93.75, 86, 89, 75],
        "books": [88, 88.75, 92, 87, 79],
        "camera_photo": [89, 89, 86, 92, 75],
        "MR": [76, 76, 83.75, 74, 83],
    },
}
