# Load this folder's landmarks into geomorph, and superimpose them.
# Run `Rscript geomorph.R` here, or source("geomorph.R", chdir = TRUE) from anywhere.
library(geomorph)

# facekit puts an apostrophe before text that a spreadsheet would run as a formula.
unguard <- function(text) sub("^'('*[=+@\t\r-])", "\\1", text)

read_indices <- function(file) if (file.exists(file)) as.matrix(read.csv(file))

specimens <- read.csv("geomorph_specimens.csv", colClasses = "character", na.strings = character(),
                      check.names = FALSE, encoding = "UTF-8")
specimens[] <- lapply(specimens, unguard)
files <- unique(specimens[[2]])
landmarks <- readLines(sub("tps$", "names.txt", files[1]), encoding = "UTF-8")

# readland.tps multiplies each record by its SCALE.
records <- unlist(lapply(files, readland.tps, warnmsg = FALSE))
dimension <- length(records) / length(landmarks) / nrow(specimens)
coords <- array(records, c(length(landmarks), dimension, nrow(specimens)),
                list(landmarks, c("X", "Y", "Z")[seq_len(dimension)], specimens[[1]]))

# A column of numbers is numeric, and any other a factor. So F stays F, and 007 stays 007.
typed <- function(text) {
  numbers <- suppressWarnings(as.numeric(text))
  if (anyNA(numbers[text != ""]) || any(grepl("^0[0-9]", text))) factor(text, exclude = "") else numbers
}
covariates <- specimens[-(1:2)]
covariates[] <- lapply(covariates, typed)
rownames(covariates) <- specimens[[1]]
curves <- read_indices("sliders.csv")
surfaces <- as.vector(read_indices("geomorph_surfaces.csv"))

# For bilat.symmetry(land.pairs = pairs, object.sym = TRUE), which takes every other point to be on the midline.
partners <- read_indices("geomorph_pairs.csv")
pairs <- if (!is.null(partners)) partners[partners[, 1] != partners[, 2], , drop = FALSE]
unpaired <- setdiff(seq_along(landmarks), partners)
if (length(pairs) && length(unpaired)) {
  message(length(unpaired), " landmarks have no known mirror image: leave `unpaired` out of bilat.symmetry.")
}

if (anyNA(coords)) {
  stop("Some landmarks are missing. Fill them with `facekit transfer` or estimate.missing(coords), then run gpagen.")
}
gpa <- gpagen(coords, curves = curves, surfaces = surfaces, print.progress = FALSE)
print(gpa)
