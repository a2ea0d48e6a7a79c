# Writes the reference outputs in this folder from input.tsv and metadata.tsv, which are the CLR
# values and metadata of simulate_studies(24, 20, 3, zeros=0.15, seed=7). Made with sva 3.46.0.
values <- t(read.delim("input.tsv", row.names = 1, check.names = FALSE))
samples <- read.delim("metadata.tsv", row.names = 1)
save <- function(name, result) {
  frame <- data.frame(`sample-id` = colnames(values), signif(t(result), 9), check.names = FALSE)
  write.table(frame, paste0(name, ".tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
}
combat <- function(...) sva::ComBat(values, samples$study, ...)

save("plain", combat())
save("protect", combat(mod = model.matrix(~ disease + age, samples)))
save("mean-only", combat(mean.only = TRUE))
save("nonparametric", combat(par.prior = FALSE))
save("reference", combat(ref.batch = "study-2"))

pca <- prcomp(t(values))
save("pca-correct", values - pca$rotation[, 1:3] %*% t(pca$x[, 1:3]))
