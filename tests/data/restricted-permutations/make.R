# Writes samples.tsv, which is simulated here, and vegan.tsv, with R 4.2.2 and vegan 2.6-4.
# Each effect is weak, so that its p-value lies where a wrong scheme of permutations would show.
library(vegan)
set.seed(4)
subject <- gl(18, 4)
samples <- data.frame(
  subject = subject,
  run = factor(sample(3, 72, TRUE)), # Varies within subjects.
  kit = factor(sample(2, 72, TRUE)),
  site = gl(3, 24), # Does not.
  age = round(runif(72, 0, 1), 2)
)
samples$run[c(TRUE, FALSE, FALSE, FALSE)] <- 1
samples$run[c(FALSE, TRUE, FALSE, FALSE)] <- 2
shift <- function(groups, sd) matrix(rnorm(nlevels(groups) * 12, 0, sd), ncol = 12)[groups, ]
logs <- 4 + shift(gl(72, 1), 0.5) + shift(subject, 0.7) + shift(samples$run, 0.08) +
  shift(samples$kit, 0.1) + shift(samples$site, 0.2)
counts <- matrix(rpois(length(logs), exp(logs)), 72)
write.table(data.frame(samples, counts), "samples.tsv", sep = "\t", quote = FALSE, row.names = FALSE)

d <- vegdist(decostand(counts, "total"))
within <- how(nperm = 19999, blocks = subject)
whole <- how(Within("none"), Plots(subject, type = "free"), nperm = 19999)
by_kit <- how(nperm = 19999, blocks = samples$kit)
test <- function(term, given, groups, formula, scheme) {
  found <- adonis2(formula, samples, permutations = scheme, by = "margin")[term, ]
  data.frame(term, given, groups, r_squared = found$R2, p = found$`Pr(>F)`)
}
write.table(
  rbind(
    test("run", "", "", d ~ run, 19999),
    test("run", "kit", "", d ~ kit + run, by_kit),
    test("run", "", "subject", d ~ subject + run, within),
    test("run", "kit age", "subject", d ~ subject + kit + age + run, within),
    test("kit", "run", "subject", d ~ subject + run + kit, within),
    test("age", "run", "subject", d ~ subject + run + age, within),
    test("site", "", "subject", d ~ site, whole)
  ),
  "vegan.tsv", sep = "\t", quote = FALSE, row.names = FALSE
)
