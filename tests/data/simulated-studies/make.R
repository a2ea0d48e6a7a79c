# Writes the reference outputs in this folder from input.tsv and metadata.tsv, which are the counts
# and metadata of simulate_studies(72, 50, 4, zeros=0.2, replicates=3, seed=0).
#
# They were made with R 4.2.2, edgeR 3.40.2, limma 3.54.1, DESeq2 1.38.3, sva 3.46.0, vegan 2.6-4,
# RUVSeq 1.33.1, variancePartition 1.39.4, MMUPHin 1.99.3, PLSDAbatch 2.1.1 (with mixOmics 6.35.2),
# ConQuR 2.0 (with quantreg 5.94) and acPCoA 1.0. From variancePartition onwards, the packages other
# than quantreg were loaded without the dependencies that these calls do not use.
#
# The code of each is unchanged, with one exception. As published, acPCoA_prediction stops with an
# error, because it passes `kernel`, `anov` and `perc` on in the wrong positions. It was run with
# those three passed by name. The CLR values and aPCoA are formulas in base R, and not a package's.
counts <- t(read.delim("input.tsv", row.names = 1, check.names = FALSE))
samples <- read.delim("metadata.tsv", row.names = 1, stringsAsFactors = TRUE)

save <- function(name, result, id = "sample-id") {
  frame <- data.frame(rownames(result), signif(result, 10), check.names = FALSE)
  names(frame)[1] <- id
  file <- gzfile(paste0(name, ".tsv.gz"), "w")
  write.table(frame, file, sep = "\t", quote = FALSE, row.names = FALSE)
  close(file)
}
by_sample <- function(result, ids = rownames(samples)) {
  matrix(result, length(ids), dimnames = list(ids, seq_len(ncol(result))))
}
protected <- model.matrix(~ disease + age, samples)

# These are the transforms, and the correlations of the first ten PCs with the metadata.
shares <- proportions(counts, 2)
clr <- scale(log(shares + 0.65 * min(shares[shares > 0])), scale = FALSE)
save("clr", t(clr))
save("log-cpm", t(edgeR::cpm(counts, log = TRUE, prior.count = 2)))

blind <- DESeq2::DESeqDataSetFromMatrix(counts, samples, ~1)
blind <- DESeq2::estimateSizeFactors(blind, type = "poscounts")
blind <- DESeq2::estimateDispersions(blind, fitType = "parametric")
stopifnot(attr(DESeq2::dispersionFunction(blind), "fitType") == "parametric")
save("vst", t(SummarizedExperiment::assay(DESeq2::varianceStabilizingTransformation(blind))))

pcs <- prcomp(t(clr))$x[, 1:10]
columns <- cbind(pcs, samples)
pairs <- variancePartition::canCorPairs(reformulate(names(columns)), columns, showWarnings = FALSE)
save("pc-correlations", pairs[colnames(pcs), names(samples)], "component")

# The controls are the 20 features with the smallest likelihood ratios for the subject.
by_subject <- model.matrix(~subject, samples)
reads <- edgeR::estimateDisp(edgeR::calcNormFactors(edgeR::DGEList(counts)), by_subject)
ratios <- edgeR::glmLRT(edgeR::glmFit(reads, by_subject), 2:ncol(by_subject))$table["LR"]
save("likelihood-ratios", ratios, "feature-id")
controls <- order(ratios$LR)[1:20]

# These corrections work on the CLR values.
save("limma", t(limma::removeBatchEffect(clr, samples$study)))
save("limma-protect", t(limma::removeBatchEffect(clr, samples$study, design = protected)))
plsda <- PLSDAbatch::PLSDA_batch(
  t(clr), samples$disease, samples$study,
  ncomp.trt = 1, ncomp.bat = 3, mode = "regression"
)
save("plsda-batch", plsda$X.nobatch)

save_ruv <- function(name, result) {
  save(name, t(result$normalizedCounts))
  save(paste0(name, "-factors"), by_sample(result$W))
}
groups <- RUVSeq::makeGroups(samples$subject)
save_ruv("ruv-g", RUVSeq::RUVg(clr, controls, k = 3, isLog = TRUE))
save_ruv("ruv-s", RUVSeq::RUVs(clr, controls, k = 3, groups, isLog = TRUE))

surrogates <- sva::sva(clr, model.matrix(~disease, samples), model.matrix(~1, samples), n.sv = 3)
save("sva-factors", by_sample(surrogates$sv))

# These corrections work on the counts.
mmuphin <- function(covariates) {
  control <- list(diagnostic_plot = NULL, verbose = FALSE)
  MMUPHin::adjust_batch(counts, "study", covariates, samples, control)$feature_abd_adj
}
save("mmuphin", t(mmuphin(NULL)))
save("mmuphin-protect", t(mmuphin(c("disease", "age"))))
save("combat-seq", t(sva::ComBat_seq(counts, samples$study)))
save("combat-seq-protect", t(sva::ComBat_seq(counts, samples$study, samples$disease)))

batchid <- samples$study # ConQuR reads this name from the global environment.
for (seed in 1:2) {
  set.seed(seed)
  corrected <- ConQuR::ConQuR(t(counts), batchid, samples["disease"], "study-1", num_core = 1)
  save(paste0("conqur-seed-", seed), corrected)
}

# The distances are in percent, so that acPCoA's fixed cut-offs for eigenvalues drop no real axis.
distances <- 100 * as.matrix(vegan::vegdist(t(shares), "bray"))
confounders <- model.matrix(~ 0 + study, samples) / 4
save("confounders", confounders)

adjusted <- acPCoA::acPCoA(distances, confounders, nPC = 2)
save("ac-pcoa", by_sample(adjusted$Xv))

held_out <- seq(5, nrow(samples), 5)
training <- distances[-held_out, -held_out]
projected <- acPCoA::acPCoA_prediction(
  training, distances[-held_out, held_out], confounders[-held_out, ], NULL, NULL,
  lambdas = seq(0, 20, 0.05)
)
save("ac-pcoa-training", by_sample(projected$Xv_training, rownames(training)))
save("ac-pcoa-held-out", by_sample(projected$Xv_testing, rownames(samples)[held_out]))
# acPCoA_prediction does not return its penalty, so that comes from acPCoA on the same samples.
refitted <- acPCoA::acPCoA(training, confounders[-held_out, ], nPC = 2)
stopifnot(isTRUE(all.equal(refitted$eigenX, projected$eigenvalueX)))
penalty <- c(all = adjusted$lambda, training = refitted$lambda)
save("ac-pcoa-penalties", cbind(penalty), "fit")

# This is aPCoA's formula with an intercept, and not the output of the aPCoA package.
design <- model.matrix(~study, samples)
residual <- diag(nrow(samples)) - design %*% solve(crossprod(design), t(design))
axes <- eigen(residual %*% (-distances^2 / 2) %*% residual, symmetric = TRUE)
save("a-pcoa", by_sample(axes$vectors[, 1:2] %*% diag(sqrt(axes$values[1:2]))))
