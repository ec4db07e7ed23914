// The base class joins the worker, after the derived class's virtual table has gone.
#include "../together.h"

struct Base {
    virtual void work() {}
    virtual ~Base() { stop(); } /* races */
    void stop() {
        if (running) pthread_join(worker, nullptr);
        running = false;
    }
    pthread_t worker;
    bool running = true;
};

struct Derived : Base {
    void work() override { sink = 1; }
    ~Derived() override { IF_FIXED(stop()); }
};

static void *run(void *object) {
    static_cast<Base *>(object)->work(); /* races */
    return nullptr;
}

int main() {
    Derived object;
    pthread_create(&object.worker, nullptr, run, static_cast<Base *>(&object));
}
