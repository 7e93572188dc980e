target_sources(rmsnorm_check PRIVATE
  explain.c layout.c other_axes.c problem.c reproduce.c revealing.c rows.c summary.c text.c
  formula/expected.c formula/silu.c formula/statistic.c formula/sum_error.c
  evidence/damage.c evidence/reduced.c evidence/rstd_estimate.c evidence/sample.c evidence/survey.c
  evidence/other_input.c evidence/unstated_bias.c
  causes/cause.c causes/fits.c causes/general_fits.c causes/options.c causes/table.c
  causes/entries/gradient.c causes/entries/operands.c causes/entries/scaling.c
  causes/entries/statistic.c causes/entries/structure.c
  search/candidate.c search/search.c search/verdict.c
  report/advice.c report/codes.c report/diagnosis.c report/indices.c report/places.c)
