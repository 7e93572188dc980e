// Carries an exception out of a callback, since it must not unwind through the C library.
#ifndef PYTHON_SUPPORT_CALLBACKS_H
#define PYTHON_SUPPORT_CALLBACKS_H

#include <exception>

#include "python/src/support/errors.h"

class callback_guard {
  public:
    // Runs the body of a callback. If that throws, this keeps the exception and returns a failure.
    template <typename Body> rms_status run(Body body) noexcept {
        try {
            body();
            return RMS_OK;
        } catch (...) {
            exception_ = std::current_exception();
            return RMS_ERROR_ARGUMENT;
        }
    }

    // Takes the status of the C function that made the callbacks. Raises what a callback threw, or
    // else that function's own failure.
    void finish(rms_status status) const {
        if (exception_) std::rethrow_exception(exception_);
        require_ok(status);
    }

  private:
    std::exception_ptr exception_;
};

#endif
