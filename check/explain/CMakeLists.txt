target_sources(rmsnorm_check PRIVATE
  explain.c rows.c
  formula/statistic.c formula/sum_error.c
  evidence/rstd_estimate.c evidence/sample.c evidence/survey.c
  causes/fits.c
  search/search.c
  report/advice.c report/diagnosis.c)
