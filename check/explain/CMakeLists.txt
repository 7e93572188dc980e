target_sources(rmsnorm_check PRIVATE
  advice.c explain.c orders.c propose.c rows.c sample.c search.c sight.c span.c survey.c words.c)
