#include "../together.h"

void count(void);

int main(void) { TOGETHER(count, count); }
