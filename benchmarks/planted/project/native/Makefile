CXXFLAGS = -Wall

test: check
	./check

check: check.o ops.o
	$(CXX) -o $@ $^ $(LDLIBS)
