// A call that is to be judged and not run. Its outputs, if it has any, are someone's results, so
// all of its arrays are only read. They stay where they lie, and the checkers copy from them.
#ifndef PYTHON_CHECKING_JUDGED_CALL_H
#define PYTHON_CHECKING_JUDGED_CALL_H

#include "common/status.h"
#include "python/src/call/devices.h"
#include "python/src/call/keywords.h"
#include "python/src/call/operands.h"
#include "python/src/support/gil.h"

class judged_call {
  public:
    // The keywords are those of keywords.h. If there is any array among them, one must be x.
    explicit judged_call(const nb::kwargs &keywords) {
        read_keywords(call_, keywords);
        if (!call_.given[RMS_X]) return;
        hold_arrays(call_, access_mode::read);
        // "auto" ignores RMSNORM_BACKEND, which may name a backend for another kind of memory.
        holding_device_ = device_for("auto", location_of_x(call_));
        wrap_operands(call_, holding_device_);
        stream_ = queue_of_x(call_).stream();
    }

    const rms_args &args() const { return call_.args; }

    // Waits until the arrays' library has written them, and then calls `judge` without the GIL.
    // Raises if the status that `judge` returns is a failure.
    template <typename Judge> void run(Judge judge) const {
        run_without_gil([&] {
            if (holding_device_) TRY(rms_device_synchronize(holding_device_, stream_));
            return judge();
        });
    }

  private:
    python_call call_;
    rms_device *holding_device_ = nullptr;
    void *stream_ = nullptr;
};

#endif
