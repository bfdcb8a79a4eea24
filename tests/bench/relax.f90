! relax SECONDS: Jacobi sweeps under OpenMP.
module grid
   implicit none
   integer, parameter :: side = 600
contains
   subroutine sweep(from, to)
      real(8), intent(in) :: from(side, side)
      real(8), intent(inout) :: to(side, side)
      integer :: i, j
      !$omp parallel do private(i) num_threads(2)
      do j = 2, side - 1
         do i = 2, side - 1
            to(i, j) = (from(i - 1, j) + from(i + 1, j) + from(i, j - 1) + from(i, j + 1) + sin(from(i, j)))/5
         end do
      end do
   end subroutine
end module

program relax
   use grid
   use omp_lib
   implicit none
   real(8), allocatable :: even(:, :), odd(:, :)
   real(8) :: seconds, start
   character(32) :: argument

   call get_command_argument(1, argument)
   read (argument, *) seconds
   allocate (even(side, side), odd(side, side), source=1d0)
   start = omp_get_wtime()
   do while (omp_get_wtime() - start < seconds)
      call sweep(even, odd)
      call sweep(odd, even)
   end do
   print *, sum(even)
end program
